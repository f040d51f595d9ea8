import { BadRequestError, type Client, type Listed } from "@vstream/client";

export const maxListed = 20_000;
/** So many streams are shown while the rest load, and each further so many lengthen the pause between listings. */
const portion = 1000;
const pause = 4000;

/** The server's word on which streams exist, kept fresh. */
export class Listing {
  state: "loading" | "whole" | "cut" | "failed" = "loading";
  private first: Listed[] = [];
  /** Those under the prefix that was last asked for. */
  private sought: Listed[] = [];
  private prefix = "";
  private seeking: AbortController | undefined;

  constructor(
    private readonly client: Client,
    private readonly onChange: () => void,
  ) {
    void this.refresh();
  }

  get heads(): Iterable<Listed> {
    return new Map([...this.sought, ...this.first].map((head) => [head.stream, head])).values();
  }

  /** Adds the streams under a prefix to a list that was cut. */
  seek(prefix: string): void {
    this.prefix = prefix;
    this.seeking?.abort();
    if (this.state !== "cut" || prefix === "") return;
    const { signal } = (this.seeking = new AbortController());
    const show = (heads: Listed[]) => {
      this.sought = heads;
      this.onChange();
    };
    // No ID starts with a malformed prefix. After any other failure the next listing asks again.
    this.list(prefix, portion, signal).then(show, (error: unknown) => error instanceof BadRequestError && show([]));
  }

  private async refresh(): Promise<void> {
    if (!document.hidden || this.state === "loading") {
      try {
        this.first = await this.list("", maxListed);
        this.state = this.first.length === maxListed ? "cut" : "whole";
        this.seek(this.prefix);
      } catch {
        this.state = "failed";
      }
      this.onChange();
    }
    setTimeout(() => void this.refresh(), pause * (1 + Math.floor(this.first.length / portion)));
  }

  private async list(prefix: string, limit: number, signal?: AbortSignal): Promise<Listed[]> {
    const heads: Listed[] = [];
    for await (const head of this.client.unverifiedStreams(prefix, { signal })) {
      if (heads.push(head) === limit) break;
      if (this.state !== "loading" || heads.length % portion > 0) continue;
      this.first = heads;
      this.onChange();
    }
    return heads;
  }
}
