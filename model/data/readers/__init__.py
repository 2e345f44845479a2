"""One reader for each way of storing labels. Each adds a folder's photos to a listing, if it knows the layout."""
