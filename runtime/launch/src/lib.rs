//! Sets up one run, carries it out and cleans up after it.
