// What lies where in a data folder.

export const LOGS = "logs", STREAMS = "streams", MQTT = "mqtt";
export const SET_ASIDE = "set-aside", ROLLUPS = "rollups", LOCK = "lock";

/** Where a restore gathers its files, until all are checked. */
export const RESTORING = "restoring";

/** A file system of its own has this at its top, and only root may look inside. */
export const LOST_AND_FOUND = "lost+found";
