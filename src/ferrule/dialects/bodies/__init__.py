"""The few ways of writing arguments that all dialects share."""
