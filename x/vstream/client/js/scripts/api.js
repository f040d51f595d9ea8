// Holds the declarations of the package's entry points to those of the last release.
//
//   api.js breaking          lists what code written against the baseline could no longer compile with
//   api.js baseline FOLDER   makes the package in FOLDER the baseline
import { readFileSync, writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import ts from "typescript";

const here = join(import.meta.dirname, "..");
const baselineFile = join(import.meta.dirname, "api-baseline.json");
const options = { strict: true, target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.Preserve, types: [] };
const readJSON = (path) => JSON.parse(readFileSync(path, "utf8"));

/** Compiles `roots`, taking the text of `files` in place of the disk's. */
function compile(roots, files) {
  const host = ts.createCompilerHost(options);
  host.fileExists = (path) => files.has(path) || ts.sys.fileExists(path);
  host.readFile = (path) => files.get(path) ?? ts.sys.readFile(path);
  host.directoryExists = undefined;
  return ts.createProgram(roots, options, host);
}

/** Returns a package's entry points, and the lines of each declaration file that they reach. */
function declarationsOf(folder) {
  const config = ts.parseJsonConfigFileContent(readJSON(join(folder, "tsconfig.json")), ts.sys, folder);
  const emitted = new Map();
  ts.createProgram(config.fileNames, { ...config.options, emitDeclarationOnly: true, removeComments: true, noCheck: true })
    // A private member would make a class differ from every other, its own earlier version included.
    .emit(undefined, (path, text) => emitted.set(path, text.replace(/^ *(#private;|private (?!constructor).*)\n/gm, "")));

  const exported = Object.entries(readJSON(join(folder, "package.json")).exports).filter(([, target]) => target.types);
  const reached = compile(exported.map(([, target]) => join(folder, target.types)), emitted).getSourceFiles();
  return {
    entryPoints: Object.fromEntries(exported.map(([name, target]) => [name, target.types])),
    files: Object.fromEntries(
      reached.filter((file) => emitted.has(file.fileName)).map((file) => [relative(folder, file.fileName), file.text.split("\n")]),
    ),
  };
}

/** Yields each way in which the declarations `now` break those `released`. */
function* breaks(released, now) {
  const files = new Map();
  for (const [side, api] of Object.entries({ released, now })) {
    for (const [path, lines] of Object.entries(api.files)) files.set(join(here, side, path), lines.join("\n"));
  }
  const program = compile([...files.keys()], files);
  const checker = program.getTypeChecker();
  // A type that does not resolve is "any", which would pass every comparison.
  for (const path of files.keys()) {
    for (const { messageText } of program.getSemanticDiagnostics(program.getSourceFile(path))) {
      yield `${relative(here, path)}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`;
    }
  }

  for (const [entryPoint, path] of Object.entries(released.entryPoints)) {
    if (!now.entryPoints[entryPoint]) {
      yield `the entry point ${entryPoint} is gone`;
      continue;
    }
    const exports = exportsOf(program, join(here, "now", now.entryPoints[entryPoint]));
    for (const [name, old] of exportsOf(program, join(here, "released", path))) {
      for (const fault of exportBreaks(checker, old, exports.get(name) ?? {})) yield `${entryPoint}: ${name} ${fault}`;
    }
  }
}

/** Maps each name that a file exports to its type as a value, and to the type that it names. */
function exportsOf(program, path) {
  const checker = program.getTypeChecker();
  const exports = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(path)));
  return new Map(
    exports.map((exported) => {
      const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      const isValue = symbol.flags & ts.SymbolFlags.Value && !exported.declarations.some(ts.isTypeOnlyExportDeclaration);
      const value = isValue ? checker.getTypeOfSymbol(symbol) : undefined;
      const type = symbol.flags & ts.SymbolFlags.Type ? checker.getDeclaredTypeOfSymbol(symbol) : undefined;
      return [exported.name, { value, type, generic: symbol.declarations.some((node) => node.typeParameters) }];
    }),
  );
}

function* exportBreaks(checker, old, now) {
  const fits = (from, to) => checker.isTypeAssignableTo(from, to);
  if ((old.value && !now.value) || (old.type && !now.type)) return yield "is gone";
  if (old.value) {
    if (!fits(now.value, old.value)) yield "takes less, or returns something else";
    else if (narrowed(checker, old.value.getConstructSignatures(), now.value.getConstructSignatures())) yield "takes less";
  }
  if (!old.type) return;
  // Whether a type may widen or narrow follows from the functions and methods that take or return it.
  if (!old.generic && !fits(old.type, now.type) && !fits(now.type, old.type)) yield "is another type";
  const members = new Map(now.type.getProperties().map((member) => [member.name, member]));
  for (const member of old.type.getProperties()) {
    const kept = members.get(member.name);
    if (!kept) yield `has lost ${member.name}`;
    else if (!old.generic && member.flags & ts.SymbolFlags.Method) {
      const [was, is] = [member, kept].map((method) => checker.getTypeOfSymbol(method).getCallSignatures());
      if (narrowed(checker, was, is)) yield `takes less in ${member.name}`;
    }
  }
}

/** Says whether a method or constructor refuses arguments that it took. TypeScript's own comparison lets that pass. */
function narrowed(checker, was, is) {
  const accepts = (signature, old) =>
    old.parameters.length <= signature.parameters.length &&
    old.parameters.every((_, i) => checker.isTypeAssignableTo(old.getTypeParameterAtPosition(i), signature.getTypeParameterAtPosition(i)));
  return was.some((old) => !old.typeParameters && !is.some((signature) => accepts(signature, old)));
}

const [command, folder] = process.argv.slice(2);
if (command === "baseline" && folder) {
  writeFileSync(baselineFile, JSON.stringify(declarationsOf(resolve(folder)), null, 1) + "\n");
} else if (command === "breaking") {
  for (const fault of breaks(readJSON(baselineFile), declarationsOf(here))) {
    console.error(fault);
    process.exitCode = 1;
  }
} else {
  console.error("usage: api.js breaking | baseline FOLDER");
  process.exitCode = 2;
}
