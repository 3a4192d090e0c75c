"""Labels going to and from a person: CSV files, the review page, checks and sorted folders."""
