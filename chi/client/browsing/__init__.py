"""What a front end that shows many sessions needs. Only `acting` wakes a worker."""
