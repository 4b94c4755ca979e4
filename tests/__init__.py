"""A regular package, so that workers import it and not another distribution's `tests`."""
