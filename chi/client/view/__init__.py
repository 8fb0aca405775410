"""The transcript and the controller that the front ends share."""
