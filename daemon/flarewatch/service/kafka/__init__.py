"""Events from Kafka and results to it. No other package imports the client library."""
