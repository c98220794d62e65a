"""What a model keeps of its data, and several features read: vocabularies, tables and events."""
