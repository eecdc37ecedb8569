"""What a run stores: its folder, its history and its snapshots."""
