"""The session record, its journal, lock, inbox and fork tree."""
