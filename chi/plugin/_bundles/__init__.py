"""Installing, inspecting and packing bundles: the work behind `chi bundle`."""
