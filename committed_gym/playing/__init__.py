"""One episode, played by a policy or a person, and what each of its choices lost."""
