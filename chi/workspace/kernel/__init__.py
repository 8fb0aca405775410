"""What Linux lets a process give up. It needs only the standard library, as RLM's guest does."""
