"""The genetic step: neurons that are dead, or nearly so, breed."""
