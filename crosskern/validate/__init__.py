"""Is a result right? References, comparison, second opinions and the checkers' logs."""
