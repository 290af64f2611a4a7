"""A seeded fault run, judged from outside the pipeline. See docs/drill.md."""
