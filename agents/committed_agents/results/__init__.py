"""What training gives: runs, statistics, comparisons and plots."""
