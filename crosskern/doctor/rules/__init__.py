"""Pure rules, by subject. Each turns a Case into findings."""
