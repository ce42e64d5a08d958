// The bundle holds other people's code, whose licences ask that their text goes with it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
const bundled = Object.keys(packages).filter((folder) => folder && !packages[folder].dev);
const notices = ["../..", ...bundled].map((folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  const name = folder.includes("node_modules/") ? folder.split("node_modules/").pop() : "torchlint";
  return `== ${name} ==\n\n${readFileSync(join(folder, file), "utf8")}`;
});
writeFileSync("out/LICENSES.txt", notices.join("\n"));
