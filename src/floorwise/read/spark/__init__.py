"""Reading and pricing on Spark. Executors run the same queries and functions as one machine does."""
