"""From users' files and other tools' exports to rows."""
