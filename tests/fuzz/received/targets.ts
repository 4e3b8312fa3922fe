// The smaller parsers of what peers send.
import { acksTarget } from "./acks.ts";
import { certificateTarget } from "./certificate.ts";
import { headersTarget } from "./headers.ts";
import { logPageTarget } from "./log_page.ts";
import { parcelTarget } from "./parcel.ts";
import { directGetTarget, pullTarget } from "./requests.ts";
import { restTarget } from "./rest.ts";
import { transformTarget } from "./transform.ts";
import { websocketTarget } from "./websocket.ts";

export const RECEIVED_TARGETS = {
  websocket: websocketTarget,
  headers: headersTarget,
  acks: acksTarget,
  pull: pullTarget,
  "direct-get": directGetTarget,
  transform: transformTarget,
  rest: restTarget,
  page: logPageTarget,
  parcel: parcelTarget,
  certificate: certificateTarget,
};
