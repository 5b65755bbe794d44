// Display formatting for amounts, times and names.

/** ISO 4217 minor units other than 2. `Intl` differs from the standard for some currencies. */
const CURRENCY_DECIMALS = new Map([
  ["BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF", 0],
  ["BHD IQD JOD KWD LYD OMR TND", 3],
  ["CLF UYW", 4],
]);
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} currency */
function getDecimalPlaces(currency) {
  return [...CURRENCY_DECIMALS].find(([codes]) => codes.split(" ").includes(currency))?.[1] ?? 2;
}

/**
 * @param {number} cents
 * @param {string} currency
 */
export function formatMoney(cents, currency) {
  const decimalPlaces = getDecimalPlaces(currency);
  const digits = String(cents).padStart(decimalPlaces + 1, "0");
  const integerPart = BigInt(digits.slice(0, digits.length - decimalPlaces)).toLocaleString(
    "en-US",
  );
  return `${integerPart}${decimalPlaces ? `.${digits.slice(-decimalPlaces)}` : ""} ${currency}`;
}

/**
 * @param {string} text
 * @param {string} currency
 */
export function parseCents(text, currency) {
  const decimalPlaces = getDecimalPlaces(currency);
  const [, integerPart, fraction = ""] = /^(\d+)(?:\.(\d+))?$/.exec(text.trim()) ?? [];
  if (!integerPart || fraction.length > decimalPlaces) {
    throw new Error(
      `Write the amount with no commas, and at most ${decimalPlaces} decimal places.`,
    );
  }
  return Number(integerPart + fraction.padEnd(decimalPlaces, "0"));
}

/** @param {number} number */
export function formatCount(number) {
  return number.toLocaleString("en-US");
}

/** @param {string | null | undefined} time */
export function formatTime(time) {
  return time ? TIME_FORMAT.format(new Date(time)) : "";
}

/** @param {string} time */
export function formatRemainingTime(time) {
  const seconds = Math.floor((Date.parse(time) - Date.now()) / 1000);
  if (seconds <= 0) return "no time left";
  if (seconds < 120) return `${seconds} s left`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min left`;
  return seconds < 172_800
    ? `${Math.floor(seconds / 3600)} h left`
    : `${Math.floor(seconds / 86_400)} days left`;
}

/**
 * Converts an identifier such as `closingRou` or `over_auto_cap` to a display label.
 * @param {string} name
 */
export function formatLabel(name) {
  const spaced = name
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .replaceAll("_", " ")
    .toLowerCase();
  return spaced.replace(/\b(?:fv|ibr|id|poc|rou)\b|^./g, (part) => part.toUpperCase());
}

/**
 * @param {string} principal
 * @param {string | null | undefined} subject
 */
export function formatActor(principal, subject) {
  return subject ? `${principal} for ${subject}` : principal;
}
