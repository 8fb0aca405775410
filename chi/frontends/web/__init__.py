"""`chi web`: a server for the page and for scripts. It runs no turns."""
