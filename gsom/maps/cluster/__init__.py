"""Groups a trained map's neurons into clusters."""
