"""What crosskern keeps and runs on a board."""
