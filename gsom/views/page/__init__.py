"""One offline HTML page: the report, or with its rows the explorer."""
