"""The loops of one generation. `gsom.ga` draws every random choice and hands it over as a table."""
