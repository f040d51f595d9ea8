// Amounts on a chain often differ only in digits that a float does not have.

/** The lengths keep the arithmetic cheap. */
const decimal = /^(-?\d{1,200})(?:\.(\d{1,200}))?(?:e([+-]?\d{1,3}))?$/i;
const resolution = 10_000n;

export const isDecimal = (text: string): boolean => decimal.test(text);

/** Returns where each decimal lies among them, from 0 for the least to 1 for the greatest, and those two. Equal ones lie in the middle. */
export function spread(texts: readonly string[]): { shares: number[]; least?: string; greatest?: string } {
  const parsed = texts.map((text) => {
    const [, whole = "0", fraction = "", exponent = "0"] = decimal.exec(text) ?? [];
    return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
  });
  const unit = parsed.reduce((least, { exponent }) => Math.min(least, exponent), 0);
  const amounts = parsed.map(({ digits, exponent }) => digits * 10n ** BigInt(exponent - unit));
  const low = amounts.reduce((a, b) => (b < a ? b : a));
  const high = amounts.reduce((a, b) => (b > a ? b : a));
  const share = (amount: bigint) => (low === high ? 0.5 : Number(((amount - low) * resolution) / (high - low)) / Number(resolution));
  return { shares: amounts.map(share), least: texts[amounts.indexOf(low)], greatest: texts[amounts.indexOf(high)] };
}
