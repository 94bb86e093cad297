"""Running a study: tasks, isolated workers, and the loop that stores their records."""
