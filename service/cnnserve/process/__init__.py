"""What only a program that owns its process may do: signals, workers, tuning, and every use of uvicorn."""
