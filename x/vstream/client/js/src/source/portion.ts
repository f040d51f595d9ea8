import { means } from "./meaning.js";

/** How long a smaller size is kept, in milliseconds. */
const memory = 60_000;

/** How much of something a source takes in one request. What is too large is halved, and the size that worked is kept for a while. */
export class Portion {
  private smaller = 0;
  private until = 0;

  constructor(private readonly most: number) {}

  private get size(): number {
    return Date.now() < this.until ? this.smaller : this.most;
  }

  /** Asks for one page of up to `wanted`. */
  async page<T>(wanted: number, ask: (size: number) => Promise<T>): Promise<T> {
    const first = Math.min(wanted, this.size);
    for (let size = first; ; size = Math.ceil(size / 2)) {
      try {
        const page = await ask(size);
        if (size < first) [this.smaller, this.until] = [size, Date.now() + memory];
        return page;
      } catch (error) {
        if (size <= 1 || !means(error, "too-large")) throw error;
      }
    }
  }

  /** Asks about all the items, in parts side by side, and returns the answers in order. A part may be answered only at its start. */
  async all<Item, Answer>(items: Item[], ask: (part: Item[]) => Promise<Answer[]>): Promise<Answer[]> {
    const whole = async (part: Item[]) => {
      const answers: Answer[] = [];
      while (answers.length < part.length) {
        answers.push(...(await this.page(part.length - answers.length, (size) => ask(part.slice(answers.length, answers.length + size)))));
      }
      return answers;
    };
    const parts: Promise<Answer[]>[] = [];
    for (let start = 0; start < items.length; start += this.size) parts.push(whole(items.slice(start, start + this.size)));
    return (await Promise.all(parts)).flat(1);
  }
}
