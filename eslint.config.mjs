import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const page = "internal/server/console/static/**";

export default defineConfig(
  globalIgnores(["**/dist/", "**/.venv/", ".tools/"]),
  js.configs.recommended,
  { ignores: [page], languageOptions: { globals: globals.node } },
  { files: [`${page}/*.js`], languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
