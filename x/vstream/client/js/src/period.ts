// Times as users give them. The rules for text are those of the command line.
import { BadRequestError, quote } from "./errors.js";
import { maxInt64 } from "./integers.js";
import type { Between } from "./options.js";
import { fromMillis, parseTime } from "./time.js";

/** A checked {@link Between}, in Unix nanoseconds. */
export interface Period {
  since?: bigint;
  until?: bigint;
}

const typedTime = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d?):(\d\d)(:\d\d(?:[.,]\d{1,9})?)?)? ?(?:(Z|UTC|GMT)|([+-](?:[01]\d|2[0-3]))(?::?([0-5]\d))?)?$/;

export function periodOf(options: Between): Period {
  const [since, until] = (["since", "until"] as const).map((name) => (options[name] === undefined ? undefined : toTime(name, options[name])));
  if (since !== undefined && until !== undefined && since >= until) throw new BadRequestError("since is not before until");
  return { since, until };
}

/** It never guesses a zone, or the order of day and month. */
function toTime(name: string, value: unknown): bigint {
  const refuse = (reason: string) => new BadRequestError(`${name} is ${quote(value)}, and ${reason}`);
  let time;
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw refuse("that is no time");
    time = fromMillis(value.getTime());
  } else {
    const text = typeof value === "string" ? value.trim().replace(/\s+/g, " ").toUpperCase() : "";
    const [, date, hour, minute = "00", seconds = ":00", utc, zoneHours, zoneMinutes = "00"] = typedTime.exec(text) ?? [];
    if (!date || (hour ? !utc && !zoneHours : zoneHours)) {
      throw refuse('must be a Date, a date in UTC such as "2026-01-02", or a time with its zone such as "2026-01-02T15:04:05Z" or "2026-01-02 15:04 +01:00"');
    }
    const clock = `${date}T${(hour ?? "").padStart(2, "0")}:${minute}${seconds.replace(",", ".")}`;
    // Date takes February 30 and the hour 24 for the days after.
    if (new Date(`${clock.slice(0, 19)}Z`).toJSON()?.slice(0, 10) !== date) throw refuse("there is no such date or time of day; the order is year-month-day");
    time = parseTime(`${clock}${zoneHours ?? "+00"}:${zoneMinutes}`);
  }
  if (time < 0n || time > maxInt64) throw refuse("a block's time lies between 1970 and April 2262");
  return time;
}
