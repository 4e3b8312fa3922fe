// The smaller parsers of what peers send.
export const RECEIVED_TARGETS = {};
