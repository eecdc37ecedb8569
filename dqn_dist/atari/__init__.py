"""Games, emulators and pixels."""
