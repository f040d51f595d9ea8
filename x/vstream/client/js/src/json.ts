// What the package's readers and writers of JSON share.

/** Yields the strings, brackets, numbers and literals of valid JSON as they are written. Commas, colons and white space say nothing more. */
export function* tokensOf(json: string): Generator<string, void> {
  for (const [token] of json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[\w.+-]+/g)) yield token;
}

export const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => "_" + letter.toLowerCase());
