"""One folder or file per feature; `catalogue.py` lists them."""
