"""What Lightning, Accelerate and Transformers need of a loader. None of them is imported here."""
