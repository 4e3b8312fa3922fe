// Answers each [password, hash] with whether they match, in order.
import { compareSync } from "bcryptjs";

const scope = self as unknown as Worker;
scope.onmessage = ({ data: [password, hash] }: MessageEvent<[string, string]>): void => {
  scope.postMessage(compareSync(password, hash));
};
