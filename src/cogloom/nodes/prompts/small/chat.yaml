system: You are a friendly assistant. Keep your replies short.
