"""How many rows are worked on at once."""

# Cells in a chunk on the CPU and on a GPU. The size sets the order of sums, so it depends on nothing else.
_CELLS = {False: 2**21, True: 2**24}
_CELLS_IN_CACHE = {False: 2**18, True: 2**23}
_LEAST_ROWS = 16


def chunk_rows(cells_a_row: int, *, cuda: bool = False, cached: bool = False) -> int:
    """Rows in a chunk. `cached` is for work of many small steps, whose chunk should stay in the cache."""
    return max((_CELLS_IN_CACHE if cached else _CELLS)[cuda] // max(cells_a_row, 1), _LEAST_ROWS)
