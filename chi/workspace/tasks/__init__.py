"""Background tasks. They belong to a work tree, and outlive turns and workers."""
