// Display formatting for numbers, categories, timestamps and enum values.

const decimalFormat = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const percentFormat = new Intl.NumberFormat("en", {
  style: "percent",
  maximumSignificantDigits: 3,
});

/** @param {number | null | undefined} value */
export function formatNumber(value) {
  if (typeof value !== "number") return "–";
  const useExponent = value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12);
  return useExponent ? value.toExponential(3) : decimalFormat.format(value);
}

/** @param {number} value a fraction in [0, 1] */
export const formatPercent = (value) => percentFormat.format(value);

/** Quotes a category, so that it cannot be mistaken for a number. @param {string} category */
export const formatCategory = (category) => (category ? JSON.stringify(category) : "(missing)");

/** @param {string} timestamp in RFC 3339 */
export const formatTimestamp = (timestamp) =>
  new Date(timestamp).toLocaleString([], {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });

/** Converts "JOB_STATE_RUNNING" to "running". @param {string} enumName */
export const formatEnum = (enumName) => enumName.slice(enumName.lastIndexOf("_") + 1).toLowerCase();
