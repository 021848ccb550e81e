"""Where prepared datasets live: content-named Parquet shards, a manifest and a card."""
