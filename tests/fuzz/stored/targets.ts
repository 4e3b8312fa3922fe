// The parsers of what Skerry has stored, beside that of segments.
export const STORED_TARGETS = {};
