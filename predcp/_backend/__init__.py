"""Arrays, graphs, inputs, roots and progress: nothing here knows what a prior is."""
