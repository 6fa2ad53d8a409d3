"""Many runs at once: sweeps and the paper's experiment."""
