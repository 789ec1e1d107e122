"""The `compact` node and its strategies. The default one, `checked`, is in `cogloom/compaction`."""
