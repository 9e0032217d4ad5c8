"""Coverage-guided fuzzing of the parsers and state readers. docs/limits.md describes it."""
