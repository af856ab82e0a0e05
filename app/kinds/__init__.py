"""The kinds of job. Each is one class, and gets the queue, progress and storage for nothing."""
