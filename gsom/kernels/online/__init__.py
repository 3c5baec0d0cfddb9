"""Row-by-row training: the one loop that is sequential by nature."""
